apiVersion: apps/v1
kind: Deployment
metadata:
  name: oodgate
  labels: {app.kubernetes.io/name: oodgate}
spec:
  # The autoscaler sets `replicas`.
  selector:
    matchLabels: {app.kubernetes.io/name: oodgate}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oodgate}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Or the Service named oodgate would set OODGATE_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oodgate}
      containers:
        - name: oodgate
          image: oodgate
          ports:
            - {name: http, containerPort: 8000}
          env:
            # Requests keep coming until every node has dropped the pod from the Service.
            - {name: OODGATE_DRAIN_SECONDS, value: "10"}
          envFrom:
            - secretRef: {name: oodgate, optional: true}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            # The number of threads follows the CPU limit.
            limits: {cpu: "2", memory: 3Gi}
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
