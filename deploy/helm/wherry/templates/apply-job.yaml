{{- define "wherry.applyScript" -}}
# Unless Helm is told to wait, this starts while the pods are being replaced.
tries=0
until output=$(wherry apply --timeout 4m /etc/wherry/apply/values.json 2>&1); do
  printf '%s\n' "$output"
  case $output in *'once every node has been upgraded'*) ;; *) exit 1 ;; esac
  [ $((tries += 1)) -lt 60 ] || exit 1
  sleep 5
done
printf '%s\n' "$output"
{{- end }}

{{- $name := include "wherry.fullname" . -}}
{{- $mounts := list (dict "name" "file" "mountPath" "/etc/wherry/apply") -}}
{{- $volumes := list (dict "name" "file" "configMap" (dict "name" (print $name "-apply"))) -}}

{{- $users := dict -}}
{{- range $user, $given := .Values.users -}}
{{- $directory := print "/etc/wherry/users/" $user -}}
{{- $volume := print "user-" $user -}}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" $directory) -}}
{{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" ($given.existingSecret | default (print $name "-" $volume)))) -}}
{{/* Empty lists, so that a credential that leaves the values is revoked. */}}
{{- $entry := dict "permissions" ($given.permissions | default list) "tokens" list "passwords" list "access-keys" list "oidc" ($given.oidc | default list) "certificates" ($given.certificates | default list) -}}
{{- with $given.homeNamespace }}{{ $_ := set $entry "home-namespace" . }}{{ end -}}
{{- range include "wherry.userKeys" $given | fromJsonArray -}}
{{- $source := dict "file" (print $directory "/" .) -}}
{{- if eq . "secret-access-key" -}}
{{- $_ := set $entry "access-keys" (list (set $source "id" $given.accessKeyId)) -}}
{{- else -}}
{{- $_ := set $entry (print . "s") (list $source) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $users $user $entry -}}
{{- end -}}

{{- $documents := list (pick .Values "topics" "subscriptions" "bindings" | merge (dict "users" $users)) -}}
{{- range $namespace, $content := .Values.namespaces -}}
{{- $documents = append $documents (merge (dict "namespace" $namespace) $content) -}}
{{- end -}}

{{- if or .Values.topics .Values.subscriptions .Values.bindings .Values.namespaces $users }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wherry.metadata" (list . "-apply") | nindent 2 }}
data:
  values.json: |
    {{- toPrettyJson $documents | nindent 4 }}
---
# A job, not the nodes' own --apply: a new topic restarts no pod, and a mistake fails the upgrade.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wherry.metadata" (list . "-apply") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "wherry.jobPod" (dict "root" . "name" "apply" "script" (include "wherry.applyScript" .) "mounts" $mounts "volumes" $volumes) | nindent 4 }}
{{- end }}
