package watch

import (
	"fmt"
	"math"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// checkSample refuses counts that KEDA would silently read as zero.
func checkSample(s scalers.Sample) error {
	for _, count := range [...]float64{s.Waiting, s.InFlight.Value, s.Stuck, s.ExtraWork} {
		if count < 0 || math.IsNaN(count) || math.IsInf(count, 0) {
			return fmt.Errorf("the backlog reads as %v, but must be a finite number, 0 or more", count)
		}
	}
	return nil
}
