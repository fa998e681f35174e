apiVersion: batch/v1
kind: Job
metadata:
  name: actors
spec:
  completionMode: Indexed
  completions: 4  # Change both together, also while the Job runs.
  parallelism: 4
  # An actor exits 0 only at the end of the run. That removes the others, pending ones too.
  successPolicy:
    rules: [{succeededCount: 1}]
  backoffLimitPerIndex: 6
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailIndex  # A restart would not cure these.
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/component: actor}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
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
      containers:
        - name: actor
          image: sluice-cpu
          command: [tini, --, python, /opt/sluice/join_run.py, $(SERVERS), sluice]
          args:
            - actors
            - --config=config.yaml
            - --server_address=$(SERVERS)
            - --connect_timeout=1800
            - --flush_interval=$(FLUSH_INTERVAL)
            - --num_actors=1
          envFrom:
            - configMapRef: {name: settings}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /work, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: files, configMap: {name: files}}
        - {name: tmp, emptyDir: {}}
