package kafkatest

import (
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
)

// Split reads a sample's findings back into what they were made from.
func Split(sample scalers.Sample) (s pagecache.Split) {
	for _, f := range sample.Findings {
		switch f.Detail.Field {
		case "origin":
			s.Origin = pagecache.Origin(f.Word)
		case "degraded":
			s.Degraded = f.Word
		case "tailLag":
			s.TailLag = f.Number
		case "diskLag":
			s.DiskLag = f.Number
		case "diskBytes":
			s.DiskBytes = f.Number
		}
	}
	return s
}

// Finding returns the number that a sample gives under a field's name.
func Finding(sample scalers.Sample, field string) (number scalers.Optional[float64]) {
	for _, f := range sample.Findings {
		if f.Detail.Field == field {
			return scalers.Known(f.Number)
		}
	}
	return number
}
