package sqs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	visible    = types.QueueAttributeNameApproximateNumberOfMessages
	notVisible = types.QueueAttributeNameApproximateNumberOfMessagesNotVisible
	delayed    = types.QueueAttributeNameApproximateNumberOfMessagesDelayed
)

// sample counts a queue's attributes. Only those that count must be there.
func (q queue) sample(attributes map[string]string) (scalers.Sample, error) {
	var s scalers.Sample
	var errs []error
	count := func(name string, attribute types.QueueAttributeName, counted bool, key string) float64 {
		n, err := strconv.ParseUint(attributes[string(attribute)], 10, 63)
		switch {
		case counted && err != nil:
			errs = append(errs, fmt.Errorf("the reply has no count in %s", attribute))
		case counted:
			s.Partitions = append(s.Partitions, scalers.Partition{Name: name, Backlog: float64(n)})
			return float64(n)
		case err == nil && n > 0:
			s.Partitions = append(s.Partitions, scalers.Partition{Name: name, Note: fmt.Sprintf("%d left out, as %s is false", n, key)})
		}
		return 0
	}
	s.Waiting = count("visible", visible, true, "")
	s.InFlight = scalers.Optional[float64]{Value: count("in flight", notVisible, q.inFlight, "scaleOnInFlight"), Known: q.inFlight}
	s.Waiting += count("delayed", delayed, q.delayed, "scaleOnDelayed")
	if err := errors.Join(errs...); err != nil {
		return scalers.Sample{}, err
	}
	if strings.HasSuffix(q.name, ".fifo") {
		s.Notes = append(s.Notes, "A FIFO queue serves one receiver at a time from each message group, so replicas beyond the number of groups do not help. SQS does not tell that number; set maxReplicaCount to it.")
	}
	return s, nil
}
