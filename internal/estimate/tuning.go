package estimate

// Every constant of the estimator, with what goes wrong without it. The tests named are in
// internal/policy. Times are seconds.

// Samples.
const (
	// usualGap is the time between samples, unless they prove to come less often.
	usualGap = 5
	// shortestSlice joins samples that come closer together, as one of those would be mostly noise.
	shortestSlice = 3.5
	// ActivityWindow is how long an arrival counts towards activation.
	ActivityWindow = 30
	// countersKept is how long totals may be missing before the backlog's slope stands in for them.
	countersKept = 300
)

// Arrivals.
const (
	// slicesKept makes the arrival rate an average of under four minutes.
	slicesKept = 48
	// It looks back up to longestMemory where that has fewer than messagesKept (TestLongJobs).
	messagesKept, longestMemory = 100, 1800
	// warmUpSlices is how many give a rate that is worth scaling in on (TestARestartChangesNothing).
	warmUpSlices = 3
	// shiftErrors is how many standard errors make a new level, and not chance (TestArena/slow-jobs).
	shiftErrors = 3.5
	// shareMemory is the time over which each partition's share is averaged (TestArena/hot-keys).
	shareMemory = 90
)

// One replica's rate.
const (
	// busyWait is the wait above which consumers cannot have been idle (TestConsumersThatPoll).
	busyWait = 1
	// A measurement takes shortestRun of busy time, and fewestFinished messages.
	shortestRun    = 12
	fewestFinished = 8
	// poolBusy is the share of partitions that must be behind, where their owners are unknown (TestSlowCommitsDoNotRunAway).
	poolBusy = 0.85
	// longBatch is a batch so long that a commit's delay or a rebalance matters little (TestAFirstWake).
	longBatch = 25
	// The rate averages the last measuredSeconds of measurements, or measuredMessages if that is more.
	measuredSeconds, measuredMessages = 120, 400
	// After probeDelay with no backlog, the rate that is tried reaches e times the known one in these
	// times, slowly at first (TestFollowsAChangeOfSpeed, TestFindsTheNeedFromTooManyReplicas).
	probeDelay, probeMeasured, probeGuessed = 20 * 60, 60 * 60, 25 * 60
	// A rate's error beyond exactEnough is tried within roughSeconds,
	// or the time of roughJobs (TestARoughRateKeepsNoSurplus).
	exactEnough, roughSeconds, roughJobs = 0.05, 150, 100
	// strainedGuess is that error for a wake that gave no measurement (TestAShortWakeKeepsNoSurplus).
	strainedGuess = 0.25
	// probeReach keeps it within that factor of what one step of fewer replicas would carry.
	probeReach = 1.25
)

// The backlog.
const (
	// longestCommit is how old a commit may be when it is first seen (TestARestartChangesNothing).
	longestCommit = 60
	// chanceBacklog is what may wait for one consumer by chance alone (TestArena/slow-jobs).
	chanceBacklog = 3
	// rebalanceGrace is how long the lag from a rebalance asks for no replicas (TestARebalanceAddsNoReplicas).
	rebalanceGrace = 300
	// workMemory averages the work in flight and the work finished, and trendMemory the backlog.
	workMemory, trendMemory = 60, 20
	// longestStart bounds a pod's start, so that a full cluster is not taken for a slow image.
	longestStart = 300
	// longestWake is when a backlog no longer counts as a wake's.
	longestWake = 1800
)

// The downstream (TestStopsAddingReplicasThatDoNotHelp, TestArena/full-database).
const (
	// slowdown is the share of its healthy rate below which a replica is in trouble.
	slowdown = 0.85
	// healthyMemory is how slowly the healthy rate follows a lower one.
	healthyMemory = 600
	// fairGain is the share of their due that more replicas must add to throughput.
	fairGain = 0.4
	// A trial of more replicas lasts trialTime once they are ready, and the next comes restTime later.
	trialTime, restTime = 90, 420
	// Beside the replicas that a full downstream can use, so many more stay, so that a recovery shows at once.
	spareShare, spareReplicas = 0.3, 3
	// shortestStall is the least time without progress that counts as a stall.
	shortestStall = 60
	// longestJob is that time for work in hand, before any has been timed (TestLongJobs).
	longestJob = 900
)

// Queues that show only a backlog (TestWithoutCounters, BenchmarkTraces).
const (
	// Slopes give a first rate with an error of up to worstSlopeError, and further ones within goodSlopeError.
	goodSlopeError, worstSlopeError = 0.15, 0.5
	// slopeRatesKept is how many such rates the median is taken of, as a change of load spoils some.
	slopeRatesKept = 7
	// With no backlog, the load is taken to fall by loadDecay a second at first, and by
	// as much again after each loadDecayGrowth.
	loadDecay       = 0.02 / 60
	loadDecayGrowth = 3 * 60
)
