package solace

import (
	"errors"
	"fmt"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const mebibyte = 1 << 20

// The names of a sample's figures.
const (
	spoolBytes      = "spoolBytes"
	spoolQuotaBytes = "spoolQuotaBytes"
	receiveRate     = "receiveRate"
)

func (r queueReply) sample() (scalers.Sample, error) {
	data, depth := r.Data, r.Collections.Msgs.Count
	switch {
	case depth == nil:
		return scalers.Sample{}, errors.New("the reply has no collections.msgs.count")
	case data.MsgSpoolUsage == nil:
		return scalers.Sample{}, errors.New("the reply has no msgSpoolUsage")
	case data.AverageRxMsgRate == nil:
		return scalers.Sample{}, errors.New("the reply has no averageRxMsgRate")
	}
	used, rate := float64(*data.MsgSpoolUsage), float64(*data.AverageRxMsgRate)
	s := scalers.Sample{
		Waiting:     float64(*depth),
		ArrivalRate: scalers.Known(rate),
		Figures:     map[string]float64{spoolBytes: used, receiveRate: rate},
	}
	if unacked := data.TxUnackedMsgCount; unacked != nil {
		s.InFlight = scalers.Known(float64(min(*unacked, *depth)))
		s.Waiting -= s.InFlight.Value
	}
	if data.SpooledMsgCount != nil {
		s.Arrived = scalers.Known(float64(*data.SpooledMsgCount))
	}
	if flows := r.Collections.TxFlows.Count; flows != nil {
		s.Consumers = scalers.Known(int(*flows))
	}
	if quota := float64(data.MaxMsgSpoolUsage) * mebibyte; quota > 0 {
		s.Figures[spoolQuotaBytes] = quota
		s.Notes = append(s.Notes, fmt.Sprintf("The queue uses %.1f MiB of its %d MiB spool quota (%.0f%%).",
			used/mebibyte, data.MaxMsgSpoolUsage, 100*used/quota))
	}
	if data.Durable != nil && !*data.Durable {
		s.KeepAwake = "Solace deletes this temporary queue, with its messages, once its client has gone"
	}
	var why string
	if s.MaxConsumers, why = r.mostConsumers(); why != "" {
		s.Notes = append(s.Notes, why)
	}
	return s, nil
}

// mostConsumers is how many can receive at once, with the reason if that is unusual.
func (r queueReply) mostConsumers() (most scalers.Optional[int], why string) {
	data := r.Data
	switch {
	case data.EgressEnabled != nil && !*data.EgressEnabled:
		return scalers.Known(1), "The queue's egress is shut down, so no consumer receives."
	case data.AccessType == "exclusive":
		return scalers.Known(1), "The queue is exclusive, so only one consumer receives."
	case data.PartitionCount > 0 && (data.MaxBindCount == nil || data.PartitionCount <= *data.MaxBindCount):
		return scalers.Known(data.PartitionCount), fmt.Sprintf("The queue's partition count is %d, and one consumer receives from each.", data.PartitionCount)
	case data.MaxBindCount != nil:
		return scalers.Known(max(*data.MaxBindCount, 1)), ""
	}
	return most, ""
}
