package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
)

var kinds = []string{"ScaledObject", "ScaledJob", "TriggerAuthentication", "ClusterTriggerAuthentication"}

// CheckKind refuses a kind that KEDA's API group lacks, so that a misspelt object is not passed over in silence.
func CheckKind(apiVersion, kind string) error {
	if !strings.HasPrefix(apiVersion, "keda.sh/") || kind == "" || slices.Contains(kinds, strings.TrimSuffix(kind, "List")) {
		return nil
	}
	return fmt.Errorf("KEDA has no kind %.64q%s", kind, suggest.Hint(kind, kinds))
}
