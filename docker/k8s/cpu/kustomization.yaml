# For a cluster without GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
replacements:
  - source: {kind: Job, name: actors, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Job, name: learner}
        fieldPaths: [spec.template.spec.containers.0.image]
patches:
  - target: {kind: Job, name: learner}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: cpu}
      - {op: remove, path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu}
      - {op: remove, path: /spec/template/spec/tolerations}
