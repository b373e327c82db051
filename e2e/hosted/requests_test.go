package hosted

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/servicebus/servicebustest"
)

func TestTheServerSparesAHostedBroker(t *testing.T) {
	client := harness.Dial(t, harness.Serve(t).Addr)
	newNamespace := func(t *testing.T) (*servicebustest.Namespace, map[string]string) {
		namespace := servicebustest.New(t)
		namespace.Set("orders", servicebustest.Entity{})
		return namespace, map[string]string{
			"scalerType": "azure-servicebus", "queueName": "orders", "connection": namespace.ConnectionString(), "ca": namespace.CA,
		}
	}
	staysAt := func(namespace *servicebustest.Namespace, want int) error {
		if got := namespace.Requests(); got != want {
			return fmt.Errorf("there were %d requests, not %d", got, want)
		}
		return nil
	}

	t.Run("open streams cause no polling", func(t *testing.T) {
		t.Parallel()
		namespace, metadata := newNamespace(t)
		const triggers = 20
		for i := range triggers {
			ref := harness.Ref(fmt.Sprint("worker-", i), metadata)
			client.AwaitValue(t, ref, 0)
			client.IdleStream(t.Context(), t, ref)
		}
		before := namespace.Requests()
		assert.Less(t, before, triggers, "the triggers share samples")
		harness.Holds(t, 7*time.Second, "silence", func() error { return staysAt(namespace, before) })
	})

	t.Run("throttling is honoured", func(t *testing.T) {
		t.Parallel()
		namespace, metadata := newNamespace(t)
		namespace.Fail(servicebustest.Fault{Status: http.StatusTooManyRequests, RetryAfter: "60"})
		ref := harness.Ref("throttled", metadata)
		harness.Eventually(t, "the throttling to show", func() error {
			if _, err := client.Evaluate(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "throttled") {
				return fmt.Errorf("the answer is %s", fmt.Sprint(err))
			}
			return nil
		})
		harness.Holds(t, 7*time.Second, "silence", func() error {
			_, err := client.Evaluate(t.Context(), ref)
			require.Error(t, err)
			return staysAt(namespace, 1)
		})
	})
}
