apiVersion: v1
kind: Service
metadata:
  name: oodgate
  labels: {app.kubernetes.io/name: oodgate}
spec:
  selector: {app.kubernetes.io/name: oodgate}
  ports:
    - {name: http, port: 80, targetPort: http}
