{{- $deployment := include "appwrapper.read" (list $ "manager/deployment") | fromJsonArray | first }}
{{- $template := $deployment.spec.template }}
{{- $container := first $template.spec.containers }}
{{- include "appwrapper.adopt" $deployment }}
{{- $_ := set $deployment.spec "replicas" (int .Values.replicas) }}
{{- $_ := set $template.metadata "labels" $deployment.metadata.labels }}
{{- $_ := set $template.spec "serviceAccountName" (print "appwrapper-" $template.spec.serviceAccountName) }}
{{- $_ := set $container "args" (concat $container.args .Values.extraArgs) }}

{{- /* Some keys are read only at start, so a change must replace the pods. */}}
{{- with .Values.config }}
  {{- $_ := set $template.metadata "annotations" (dict "checksum/config" (toYaml . | sha256sum)) }}
{{- end }}

{{- if .Values.certManager }}
  {{- $mount := dict "name" "cert" "mountPath" "/tmp/k8s-webhook-server/serving-certs" "readOnly" true }}
  {{- $volume := dict "name" "cert" "secret" (dict "secretName" "appwrapper-webhook-server-cert") }}
  {{- $_ := set $container "args" (append $container.args "--external-certificates") }}
  {{- $_ := set $container "volumeMounts" (list $mount) }}
  {{- $_ := set $template.spec "volumes" (list $volume) }}
{{- end }}

{{- include "appwrapper.customizePod" (list $ $template.spec) }}
{{ toYaml $deployment }}
