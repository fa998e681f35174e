# A replay service alone, in the server image, for your own writers and readers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-replay  # Its own, so that it can run beside a training run.
resources: [../base]
configMapGenerator:
  - name: files
    behavior: replace
    files: [config.yaml]
images:
  - {name: sluice-server, newName: registry.example.com/sluice, newTag: server}
patches:
  # One patch for each, because kubectl 1.32 crashes on a patch that deletes several objects.
  - patch: "{$patch: delete, apiVersion: batch/v1, kind: Job, metadata: {name: learner}}"
  - patch: "{$patch: delete, apiVersion: batch/v1, kind: Job, metadata: {name: actors}}"
  - patch: "{$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: learner}}"
  - patch: "{$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
  - target: {kind: StatefulSet, name: server}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: sluice-server}
  # Pods with this label in the service's namespace, and all pods of a namespace that has it.
  - target: {kind: NetworkPolicy, name: roles-reach-servers}
    patch: |
      - op: replace
        path: /spec/ingress/0/from
        value:
          - podSelector: {matchLabels: {sluice-replay-client: "true"}}
          - namespaceSelector: {matchLabels: {sluice-replay-client: "true"}}
