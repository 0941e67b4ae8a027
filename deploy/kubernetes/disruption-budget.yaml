apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oodgate
  labels: {app.kubernetes.io/name: oodgate}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: oodgate}
