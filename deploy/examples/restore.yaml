# Fills the first volume of the release "wherry" from its newest backup. Run it before helm install.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-wherry-0
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wherry-restore
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: restore
          image: wherry:0.2.0
          command:
            - sh
            - -ec
            - wherry restore --name wherry-0 "$(ls /backups/*.backup | tail -n 1)"
          # Leave this out, and the volume named encryption, if the release has no key.
          env:
            - { name: WHERRY_ENCRYPTION_KEY_FILE, value: /etc/wherry/encryption/keys }
          volumeMounts:
            - { name: encryption, mountPath: /etc/wherry/encryption, readOnly: true }
            - { name: data, mountPath: /var/lib/wherry }
            - { name: backups, mountPath: /backups }
      volumes:
        - { name: encryption, secret: { secretName: wherry-encryption } }
        - { name: data, persistentVolumeClaim: { claimName: data-wherry-0 } }
        - { name: backups, persistentVolumeClaim: { claimName: wherry-backup } }
