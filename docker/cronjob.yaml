# A nightly audit on Kubernetes. The claim `audit-inputs` holds suite.yaml and its tables.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: riskcheck
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 7200
      podFailurePolicy:
        rules:
          # A failed gate (1) or bad input (2) would only happen again; anything else is retried.
          - action: FailJob
            onExitCodes: {containerName: audit, operator: In, values: [1, 2]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: audit
              image: registry.example.com/riskcheck:0.2.0
              args: [run, /audit/suite.yaml, --model, "models:/loans@champion", --tag-version, --workers, "2"]
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: inputs, mountPath: /audit, readOnly: true}
          volumes:
            - name: inputs
              persistentVolumeClaim: {claimName: audit-inputs, readOnly: true}
