package scalers

// A Detail says how to show a figure that only the plugin understands. Each field may be empty.
type Detail struct {
	// Section and Field place it in explain --json: Field, in the object named Section.
	Section, Field string
	// Label heads its line in explain and on the status page.
	Label string
	// Part, on Details that divide the backlog between them, names its share of the page's bar.
	Part string
	// Metric exports it as backlog_scaler_trigger_<Metric>. Total also exports its sum over
	// all triggers, as backlog_scaler_<Metric>_triggers.
	Metric, Help string
	Total        bool
}

// A Finding is a Detail's value in one sample.
type Finding struct {
	Detail *Detail
	// Word, if set, is the value in place of Number. Its metric is then 1, with Word in a label named Field.
	Number float64
	Word   string
	// Text is the value as a person reads it after Label. Without it, only the metric and the JSON have the value.
	Text string
}

// WithDetails returns the scaler with the Details that its samples' Findings may have.
func (s Scaler) WithDetails(details ...*Detail) Scaler {
	s.details = details
	return s
}

// Details returns what WithDetails was given.
func (s Scaler) Details() []*Detail { return s.details }
