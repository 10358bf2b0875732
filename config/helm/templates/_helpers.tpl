{{/*
The chart has no copy of any object: `manifests` links to the kustomize files, and these helpers
do to them what config/default does.
*/}}

{{/* The objects in the files that match a pattern, as a JSON list, in the release's namespace. */}}
{{- define "appwrapper.read" -}}
  {{- $root := index . 0 -}}
  {{- $objects := list -}}
  {{- range $path, $_ := $root.Files.Glob (print "manifests/" (index . 1) ".yaml") -}}
    {{- if ne (base $path) "kustomization.yaml" -}}
      {{- $text := $root.Files.Get $path | replace "namespace: system" "namespace: appwrapper-system" -}}
      {{- $text = replace "namespace: appwrapper-system" (print "namespace: " (quote $root.Release.Namespace)) $text -}}
      {{- range $text | replace ".appwrapper-system.svc" (print "." $root.Release.Namespace ".svc") | splitList "\n---" -}}
        {{- $objects = append $objects (fromYaml .) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $objects -}}
{{- end -}}

{{- define "appwrapper.labels" -}}
app.kubernetes.io/name: appwrapper
app.kubernetes.io/component: controller
control-plane: controller-manager
{{- end -}}

{{/* Labels an object in place, and prefixes its name and the names that it refers to. */}}
{{- define "appwrapper.adopt" -}}
  {{- $_ := merge .metadata (dict "labels" (include "appwrapper.labels" . | fromYaml)) -}}
  {{- $named := concat (list .metadata .roleRef) (.subjects | default list) | compact -}}
  {{- range .webhooks -}}
    {{- $named = append $named .clientConfig.service -}}
  {{- end -}}
  {{- range $named -}}
    {{- if ne (.kind | default "") "Group" -}}
      {{- $_ := set . "name" (print "appwrapper-" .name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* Applies the values to a pod spec, in place. */}}
{{- define "appwrapper.customizePod" -}}
  {{- $root := index . 0 -}}
  {{- $pod := index . 1 -}}
  {{- $image := $root.Values.image -}}
  {{- $container := first $pod.containers -}}
  {{- $_ := set $container "image" (print $image.repository ":" ($image.tag | default $root.Chart.AppVersion)) -}}
  {{- $_ := mergeOverwrite $container.resources $root.Values.resources -}}
  {{- $_ := mergeOverwrite $pod $root.Values.podSpec -}}
  {{- with $image.pullSecrets -}}
    {{- $_ := set $pod "imagePullSecrets" . -}}
  {{- end -}}
{{- end -}}
