package policy

// Every constant of drain-time mode's rules, with the test that needs it.
const (
	// A backlog that has lasted standingSeconds and standingJobs' time is no longer put down to
	// the estimates' errors (TestDrainsALevelBacklog, TestArena/small-polls).
	standingSeconds, standingJobs = 90, 20
	// preciseRate is the relative error beyond which a rate's doubt keeps replicas (TestArena/slow-jobs).
	// A group has less room, as it pays for a wrong step with two rebalances (TestAShortWakeKeepsNoSurplus).
	preciseRate, preciseGroupRate = 0.12, 0.05
	// guessDoubt is how much higher a guessed rate is taken to be before replicas are added (TestArena/slow-jobs).
	guessDoubt = 0.3
	// patience is the seconds for which replicas of unknown speed may be behind before more come (TestAFirstWake).
	patience = 10
	// A wake on a steady load gets at most this many times what its arrivals keep busy, and one more (TestAFirstWake).
	wakeBlind, wakeInformed = 2, 1.5
	// After wakeSeconds the HPA's window is left to keep them, so that they are gone within ten minutes.
	wakeSeconds = 270
	// suddenRise is the leap in arrivals that adds replicas on a guess, before a backlog shows (TestArena/small-polls).
	suddenRise = 1.5

	// headroomUsed is how much of the room above targetUtilization the busiest member may use (TestArena/hot-keys).
	headroomUsed = 0.7
	// chanceSeconds of arrivals is the most lag that is put down to chance and to commits (TestAChanceQueueAddsNoReplicas).
	chanceSeconds = 6
	// unevenFactor bounds a backlog's replicas to that many times what it would need if evenly shared (TestArena/slow-jobs).
	unevenFactor = 4.0 / 3
	// neighboursShare is the part of a replica's rate that a hot partition's neighbours may take (TestArena/one-key-too-hot).
	neighboursShare = 0.25
	// usefulGain is the least by which a count must lighten the busiest member to be worth asking for.
	usefulGain = 0.03
	// everyCountUpTo bounds the search. Above it, only counts that lower the most partitions of a member are tried.
	everyCountUpTo = 128
	// hotPartitionsNamed bounds the names in a decision, and so the metric's labels.
	hotPartitionsNamed = 5

	// rateSlack keeps a measurement's own error from costing a replica under maxDrainRate (TestMaxDrainRateHoldsDuringABurst).
	rateSlack = 1.02
)
