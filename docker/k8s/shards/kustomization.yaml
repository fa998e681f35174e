# Three servers. SERVERS names every replica, in order.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice
resources: [../base]
replicas:
  - {name: server, count: 3}
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - SERVERS=server-0.server:8008,server-1.server:8008,server-2.server:8008
