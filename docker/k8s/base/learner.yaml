apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: learner
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: learner
spec:
  backoffLimit: 6
  podReplacementPolicy: Failed  # The next learner needs the folder that this one is saving to.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob  # A restart would not cure these.
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/component: learner}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: learner
          image: sluice-gpu
          args:
            - learner
            - --config=config.yaml
            - --run_dir=/runs/default
            - --server_address=$(SERVERS)
            - --connect_timeout=1800  # A server may have to wait for a node and its volume.
            - --set=learner.device=$(DEVICE)
          env:
            - {name: DEVICE, value: gpu}
          envFrom:
            - configMapRef: {name: settings}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /runs}
            - {name: files, mountPath: /work, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: run, persistentVolumeClaim: {claimName: learner}}
        - {name: files, configMap: {name: files}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}  # NCCL passes gradients between GPUs through it.
