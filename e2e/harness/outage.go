package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// sentinels returns the triggers that migrate would add.
func (s *Scaled) sentinels(t testing.TB, kind string, workload Workload) []Trigger {
	t.Helper()
	o := sentinel.Object{Kind: kind, Namespace: s.Namespace, Name: s.Name, Fallback: workload.Spec["fallback"] != nil}
	for _, trigger := range workload.Triggers {
		ref := &sentinel.AuthenticationRef{Name: trigger.AuthenticationRef["name"], Kind: trigger.AuthenticationRef["kind"]}
		o.Triggers = append(o.Triggers, sentinel.Trigger{Type: trigger.Type, Name: trigger.Name, Metadata: trigger.Metadata, AuthenticationRef: ref})
	}
	missing, err := o.Missing()
	require.NoError(t, err)
	require.NotEmpty(t, missing, "the object needs no sentinel")
	var triggers []Trigger
	for _, m := range missing {
		trigger := Trigger{Type: m.Type, Name: m.Name, Metadata: m.Metadata}
		if ref := m.AuthenticationRef; ref != nil {
			trigger.AuthenticationRef = map[string]string{"name": ref.Name, "kind": ref.Kind}
		}
		triggers = append(triggers, trigger)
	}
	return triggers
}

// Edit merges fields into the spec of KEDA's object.
func (s *Scaled) Edit(t testing.TB, spec map[string]any) {
	t.Helper()
	patch, err := json.Marshal(object{"spec": spec})
	require.NoError(t, err)
	s.cluster.Patch(t, s.resource, s.Namespace, s.Name, string(patch))
}

// WaitHPAMetric waits until the HPA has, or lacks, a metric of the trigger with the given index.
func (s *Scaled) WaitHPAMetric(t testing.TB, trigger int, present bool) {
	t.Helper()
	Eventually(t, fmt.Sprintf("the HPA's metric of trigger %d to be present: %t", trigger, present), func() error {
		hpa, err := s.cluster.Dynamic.Resource(HPAs).Namespace(s.Namespace).Get(t.Context(), "keda-hpa-"+s.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		metrics, _, _ := unstructured.NestedSlice(hpa.Object, "spec", "metrics")
		if present != slices.ContainsFunc(metrics, func(metric any) bool {
			name, _, _ := unstructured.NestedString(metric.(object), "external", "metric", "name")
			return strings.HasPrefix(name, fmt.Sprintf("s%d-", trigger))
		}) {
			return fmt.Errorf("it has %v, with conditions %v", metrics, s.conditions(t))
		}
		return nil
	})
}

// WaitEvent waits until an event on KEDA's object holds text.
func (s *Scaled) WaitEvent(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "an event with "+text, func() error {
		events, err := s.cluster.Dynamic.Resource(Events).Namespace(s.Namespace).List(t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.apiVersion=keda.sh/v1alpha1,involvedObject.name=" + s.Name})
		require.NoError(t, err)
		var messages []string
		for _, event := range events.Items {
			message, _, _ := unstructured.NestedString(event.Object, "message")
			if strings.Contains(message, text) {
				return nil
			}
			messages = append(messages, message)
		}
		return fmt.Errorf("the events are %q", messages)
	})
}

// WaitFlag waits until the server has, or has not, put a flag such as no_stream on the workload.
func (s *Server) WaitFlag(t testing.TB, workload *Scaled, flag string, raised bool) {
	t.Helper()
	series := fmt.Sprintf("backlog_scaler_trigger_flagged{flag=%q,object=%q,object_namespace=%q", flag, workload.Name, workload.Namespace)
	known := fmt.Sprintf("backlog_scaler_trigger_failing{object=%q,object_namespace=%q", workload.Name, workload.Namespace)
	Eventually(t, fmt.Sprintf("%s to be raised: %t", flag, raised), func() error {
		page, err := s.Admin("/metrics")
		switch {
		case err != nil:
			return err
		case !strings.Contains(page, known):
			return errors.New("KEDA has not asked about the workload")
		case strings.Contains(page, series) != raised:
			return errors.New("it is the other way")
		}
		return nil
	})
}
