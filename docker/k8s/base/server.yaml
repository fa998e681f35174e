apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  clusterIP: None
  # Clients wait out a restore only if they can see it, and flush to a server that is stopping.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  ports:
    - {name: reverb, port: 8008}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  serviceName: server
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/component: server}
    spec:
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
      containers:
        - name: server
          image: sluice-cpu
          # A StatefulSet would only restart a server that left at the end of the run.
          args: [server, --config=config.yaml, --run_dir=/runs/default, --listen=all, --keep_serving]
          ports:
            - {name: reverb, containerPort: 8008}
          startupProbe:  # An hour to restore.
            exec: {command: [sluice, health]}
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 720
          readinessProbe:
            exec: {command: [sluice, health]}
            periodSeconds: 20
            timeoutSeconds: 15
          livenessProbe:
            exec: {command: [sluice, health]}
            periodSeconds: 60
            timeoutSeconds: 15
            failureThreshold: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: replay, mountPath: /runs}
            - {name: files, mountPath: /work, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: files, configMap: {name: files}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: replay
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
