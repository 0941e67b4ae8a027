apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: oodgate
  labels: {app.kubernetes.io/name: oodgate}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: oodgate}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 65}
