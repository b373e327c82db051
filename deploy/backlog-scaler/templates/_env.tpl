{{/* A memory quantity, in bytes. */}}
{{- define "backlog-scaler.bytes" -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- $bytes := mulf (trimSuffix $unit (toString .)) (get $units $unit | default 0) | int64 -}}
{{- if le $bytes 0 }}{{ fail (printf "resources.limits.memory is not a quantity such as 1Gi: %v" .) }}{{ end -}}
{{- $bytes -}}
{{- end -}}

{{/* The container's environment. A variable in .Values.env replaces the chart's. */}}
{{- define "backlog-scaler.env" -}}
{{- $own := dict -}}
{{- with dig "limits" "memory" "" (.Values.resources | default dict) -}}
{{- /* The collector must work harder before the kernel kills, and Go does not count all of the pod's memory. */ -}}
{{- $_ := set $own "GOMEMLIMIT" (div (mul (include "backlog-scaler.bytes" .) 4) 5 | toString) -}}
{{- end -}}
{{- with .Values.proxy | default dict -}}
{{- if .https }}{{ $_ := set $own "HTTPS_PROXY" .https }}{{ end -}}
{{- if .http }}{{ $_ := set $own "HTTP_PROXY" .http }}{{ end -}}
{{- if or .https .http -}}
{{- /* No proxy reaches the Kubernetes API, Services, or the link-local sources of a cloud identity. */ -}}
{{- $direct := list "$(KUBERNETES_SERVICE_HOST)" ".svc" (printf ".%s" $.Values.tls.clusterDomain) "169.254.0.0/16" -}}
{{- $_ := set $own "NO_PROXY" (concat $direct (.noProxy | default list) | join ",") -}}
{{- end -}}
{{- end -}}
{{- $env := .Values.env | default list -}}
{{- range $env }}{{ $_ := unset $own .name }}{{ end -}}
{{- range $name, $value := $own }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end -}}
{{- toYaml $env -}}
{{- end -}}
