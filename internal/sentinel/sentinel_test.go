package sentinel

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func external(address string, more ...string) Trigger {
	t := Trigger{Type: "external-push", Metadata: map[string]string{"scalerAddress": address, "scalerType": "kafka"}}
	for pair := range slices.Chunk(more, 2) {
		t.Metadata[pair[0]] = pair[1]
	}
	return t
}

func byHand(url string) Trigger {
	return Trigger{Type: "metrics-api", Metadata: map[string]string{"url": url, "valueLocation": "value", "targetValue": "1"}}
}

func TestMissing(t *testing.T) {
	ours, cpu := external("scaler.keda:9090"), Trigger{Type: "cpu"}
	object := func(triggers ...Trigger) Object { return Object{Kind: "ScaledObject", Name: "web", Triggers: triggers} }
	const plain = "http://scaler.keda:9190/up?for=web"
	for name, c := range map[string]struct {
		object Object
		urls   []string
	}{
		"no need":            {object(ours), nil},
		"cpu":                {object(cpu, ours), []string{plain}},
		"memory":             {object(ours, Trigger{Type: "memory"}), []string{plain}},
		"fallback":           {Object{"ScaledObject", "shop", "web", true, []Trigger{ours}}, []string{plain + "&in=shop"}},
		"a ScaledJob":        {Object{"ScaledJob", "shop", "web", true, []Trigger{ours, cpu}}, nil},
		"another scaler":     {object(cpu, Trigger{Type: "external", Metadata: map[string]string{"scalerAddress": "other:1"}}), nil},
		"one for a server":   {object(cpu, ours, external("dns:///scaler.keda.svc:9090")), []string{plain}},
		"two servers":        {object(cpu, ours, external("[::1]:80")), []string{plain, "http://[::1]:180/up?for=web"}},
		"written by hand":    {object(cpu, ours, byHand("http://scaler.keda.svc.cluster.local:8000/up")), nil},
		"another host's /up": {object(cpu, ours, byHand("http://shop/up")), []string{plain}},
		"TLS with no login":  {object(cpu, external("scaler.keda:9090", "enableTLS", "true")), []string{"https://scaler.keda:9190/up?for=web"}},
	} {
		t.Run(name, func(t *testing.T) {
			added, err := c.object.Missing()
			require.NoError(t, err)
			var urls []string
			names := map[string]bool{}
			for _, s := range added {
				require.True(t, s.IsSentinel())
				require.Subset(t, Keys, slices.Collect(maps.Keys(s.Metadata)))
				urls, names[s.Name] = append(urls, s.Metadata["url"]), true
			}
			require.Equal(t, c.urls, urls)
			require.Len(t, names, len(added), "KEDA refuses two triggers of one name")

			c.object.Triggers = append(c.object.Triggers, added...)
			again, err := c.object.Missing()
			require.NoError(t, err)
			require.Empty(t, again)
		})
	}
}

func TestASentinelUsesItsTriggersCertificate(t *testing.T) {
	ours := external("scaler.keda:9090", "unsafeSsl", "true")
	ours.Name, ours.AuthenticationRef = "sentinel", &AuthenticationRef{Name: "scaler", Kind: "ClusterTriggerAuthentication"}
	s, err := Object{Name: "web", Triggers: []Trigger{ours}}.For(ours)
	require.NoError(t, err)
	require.Equal(t, Trigger{Type: "metrics-api", Name: "sentinel2", AuthenticationRef: ours.AuthenticationRef, Metadata: map[string]string{
		"url": "https://scaler.keda:9190/up?for=web", "authMode": "tls", "unsafeSsl": "true",
		"valueLocation": "value", "targetValue": "1", "activationTargetValue": "1000000",
	}}, s)
}

func TestAnAddressNeedsAPort(t *testing.T) {
	for _, address := range []string{"", "scaler.keda", "scaler.keda:grpc", "scaler.keda:65500"} {
		_, err := Object{Kind: "ScaledObject", Fallback: true, Triggers: []Trigger{external(address)}}.Missing()
		require.ErrorContains(t, err, "scalerAddress", address)
	}
}
