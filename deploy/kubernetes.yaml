# One worker on one NVIDIA card. docs/deployment.md says what to fill in.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedmat
data:
  site.toml: |
    version = 1
    data = "/srv/study"
    allow = ["ANALYST_ID"]
    listen = "0.0.0.0:4040"
    metrics = "0.0.0.0:9464"
    log_format = "json"
---
apiVersion: v1
kind: Service
metadata:
  name: fedmat
spec:
  type: LoadBalancer
  selector: {app: fedmat}
  ports:
    - {name: quic, protocol: UDP, port: 4040}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fedmat
spec:
  serviceName: fedmat
  # A second replica would have a ledger of its own, and so double the privacy budget.
  replicas: 1
  selector:
    matchLabels: {app: fedmat}
  template:
    metadata:
      labels: {app: fedmat}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: fedmat
          ports:
            - {name: quic, protocol: UDP, containerPort: 4040}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
          resources:
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/fedmat}
            - {name: key, mountPath: /var/lib/fedmat/key.toml, subPath: key.toml, readOnly: true}
            - {name: config, mountPath: /etc/fedmat, readOnly: true}
            - {name: data, mountPath: /srv/study, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: fedmat-key, defaultMode: 0440}
        - name: config
          configMap: {name: fedmat}
        - name: data
          persistentVolumeClaim: {claimName: study, readOnly: true}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
