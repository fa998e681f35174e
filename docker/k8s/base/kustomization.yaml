apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice
labels:
  - pairs: {app.kubernetes.io/name: sluice}
    includeSelectors: false
    includeTemplates: true
resources:
  - namespace.yaml
  - server.yaml
  - learner.yaml
  - actors.yaml
  - network-policy.yaml
configMapGenerator:
  # Mounted as the working folder. List the modules of your own environment here too.
  - name: files
    files: [config.yaml]
  - name: settings
    literals:
      - SERVERS=server-0.server:8008
      - FLUSH_INTERVAL=100
images:
  - {name: sluice-cpu, newName: registry.example.com/sluice, newTag: cpu}
  - {name: sluice-gpu, newName: registry.example.com/sluice, newTag: gpu}
