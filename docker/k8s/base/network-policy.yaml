# Reverb has no authentication. These hold only where the cluster's network plug-in enforces them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sluice}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: roles-reach-servers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sluice}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [actor, learner]}
      ports:
        - {protocol: TCP, port: 8008}
