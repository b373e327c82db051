package migrate

import (
	"fmt"
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// The server's own keys, which every scaler takes.
const (
	countInFlight  = "countInFlight"
	sampleInterval = "sampleInterval"
)

// strategy returns the scaling strategy of a ScaledJob, or "" for the default one.
// The default subtracts the running jobs from the count, so it is right only if work
// in flight counts. The others would start that work again at each poll.
func (o object) strategy() string {
	setting := func(name string) string { return textAt(o.node, "spec", "scalingStrategy", name) }
	switch name := setting("strategy"); {
	case o.kind != scaledJob:
	case name == "accurate", name == "eager":
		return name
	case name == "custom":
		// Without this number, KEDA uses the default strategy.
		if _, err := strconv.ParseFloat(setting("customScalingRunningJobPercentage"), 64); err == nil {
			return name
		}
	}
	return ""
}

// keepJobs adds the keys with which a strategy starts the jobs that it did on the built-in's count.
func (c *changes) keepJobs(rules scalers.Migration, strategy string) error {
	if c.strategy = strategy; strategy == "" || c.Given(countInFlight) {
		return nil
	}
	if rules.KeepCount != nil {
		if err := rules.KeepCount(c, strategy); err != nil {
			return err
		}
	}
	// Leaving out work in flight implies this.
	if !c.Given(countInFlight) && !c.Given(sampleInterval) {
		c.Add(sampleInterval, "0", fmt.Sprintf("so that the %s strategy sees a new count at each poll, as it did", strategy))
	}
	return nil
}

func (c *changes) LeaveOutInFlight() {
	c.Add(countInFlight, "false", fmt.Sprintf("so that the %s strategy starts no job for work that another has taken", c.strategy))
}
