apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "backlog-scaler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "backlog-scaler.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- if include "backlog-scaler.issues" . }}
      {{- /* New pods serve new certificates at once, and end the connections made with the old. */}}
      {{- $_ := set $annotations "backlog-scaler/tls-generation" (toString (int .Values.tls.generation)) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "backlog-scaler.name" . }}
      automountServiceAccountToken: {{ or .Values.watchReplicas .Values.keepState .Values.triggerAuthentication.namespaces .Values.triggerAuthentication.cluster (include "backlog-scaler.observed" .) | empty | not }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: backlog-scaler
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:9090
            - --admin-listen=:9091
            - --sentinel-listen=:9190
            {{- /* YAML reads an unquoted off as false. */}}
            - --status-page={{ .Values.statusPage | default "off" }}
            - --log-level={{ .Values.logLevel }}
            - --log-format=json
            - --shutdown-delay=5s
            - --config=/etc/backlog-scaler/config/config.yaml
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/backlog-scaler/tls/tls.crt
            - --tls-key=/etc/backlog-scaler/tls/tls.key
            - --tls-client-ca=/etc/backlog-scaler/tls/ca.crt
            {{- else }}
            - --allow-plaintext
            {{- end }}
            {{- if .Values.watchReplicas }}
            - --watch-replicas
            {{- end }}
            {{- if .Values.keepState }}
            - --state-configmaps={{ .Release.Namespace }}/{{ include "backlog-scaler.name" . }}-state
            {{- end }}
            {{- if .Values.triggerAuthentication.namespaces }}
            - --trigger-authentication
            {{- end }}
            {{- with .Values.triggerAuthentication.cluster }}
            - --cluster-trigger-authentications={{ keys . | sortAlpha | join "," }}
            {{- end }}
            {{- if or .Values.triggerAuthentication.namespaces .Values.triggerAuthentication.cluster }}
            - --keda-namespace={{ .Values.keda.namespace }}
            {{- end }}
            {{- with include "backlog-scaler.observed" . }}
            - --observe={{ . }}
            - --observe-drain-time={{ $.Values.observe.drainTime | default "60s" }}
            {{- end }}
            {{- if not .Values.inlineConnections }}
            - --no-inline-connections
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "backlog-scaler.env" . | nindent 12 }}
          ports:
            - name: grpc
              containerPort: 9090
            - name: admin
              containerPort: 9091
            - name: sentinel
              containerPort: 9190
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # No subPath: the kubelet updates only whole volumes.
          volumeMounts:
            - {name: config, mountPath: /etc/backlog-scaler/config, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/backlog-scaler/tls, readOnly: true}
            {{- end }}
            {{- range $i, $secret := .Values.connectionSecrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/backlog-scaler/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- range $plugin := .Values.plugins }}
        {{- with .sidecar }}
        {{- $safe := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
        {{- $container := dict "name" (printf "plugin-%s" (lower $plugin.scalerType | replace "_" "-")) "securityContext" $safe }}
        {{- $container = mergeOverwrite $container (deepCopy .) }}
        {{- /* An empty folder over the token keeps the server's rights in Kubernetes from the plugin. */}}
        {{- $noToken := dict "name" "no-token" "mountPath" "/var/run/secrets/kubernetes.io/serviceaccount" "readOnly" true }}
        {{- $_ := set $container "volumeMounts" (append (.volumeMounts | default list) $noToken) }}
        {{- list $container | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
      volumes:
        {{- if include "backlog-scaler.hasSidecars" . }}
        - name: no-token
          emptyDir: {}
        {{- end }}
        - name: config
          secret:
            secretName: {{ include "backlog-scaler.name" . }}-config
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ include "backlog-scaler.serverSecret" . | quote }}
        {{- end }}
        {{- range $i, $secret := .Values.connectionSecrets }}
        - name: secret-{{ $i }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "backlog-scaler.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
