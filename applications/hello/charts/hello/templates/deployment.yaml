apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
      annotations:
        message: {{ printf "%v\n" .Values.message | toJson }}
    spec:
      # httpd ignores the signal to stop, and so answers until every node has dropped it.
      terminationGracePeriodSeconds: 3
      automountServiceAccountToken: false
      containers:
        - name: httpd
          image: {{ .Values.image | quote }}
          command: [httpd, -f, -p, "8080", -h, /www]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 1
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: page, mountPath: /www}
      volumes:
        - name: page
          downwardAPI:
            items:
              - path: index.html
                fieldRef: {fieldPath: "metadata.annotations['message']"}
