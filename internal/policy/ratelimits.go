package policy

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// outrunFactor is how much faster than arrivals a capped workload may always go.
	outrunFactor = 1.1
	// capSlack keeps noise in a rate from costing a capped workload a whole replica.
	capSlack = 1.08
)

// sureRate is a replica's rate, or 0 if that is no more than a guess.
func sureRate(e estimate.Estimate) float64 {
	if e.Rate.Basis < estimate.Measured {
		return 0
	}
	return e.Rate.Value
}

// applyFloors raises a demand to the sample's Floors.
func (r rules) applyFloors(d *Decision, want *demand, floors []scalers.Floor, e estimate.Estimate) {
	running, rate := e.Fleet.Ready, sureRate(e)
	for _, floor := range floors {
		least := 1
		switch {
		case !floor.Wake && running == 0:
			continue
		case floor.Rate == 0:
			d.say("%s takes a replica.", floor.Goal)
		case rate == 0:
			least = max(running, 1)
			d.say("%s takes %v a second. Until one replica's rate is known, that keeps %v.", floor.Goal, figure(floor.Rate), replicaCount(least))
		default:
			if least = max(whole(floor.Rate/rate), 1); floor.MaxConsumers > 0 {
				// Lest the busiest consumer fall further behind, it must keep up with its shares of what arrives.
				shares := float64(floor.MaxConsumers)
				each := math.Floor(rate / float64(r.ConsumersPerReplica) * shares / min(floor.Rate, d.ArrivalRate.Value))
				least = min(max(least, r.replicasFor(whole(shares/max(each, 1)))), r.replicasFor(floor.MaxConsumers))
			}
			d.say("%s takes %v a second, which at %v for each replica asks for at least %v.", floor.Goal, figure(floor.Rate), figure(rate), replicaCount(least))
		}
		if d.Active = true; want.replicas() < least {
			want.set(least)
		}
	}
}

// checkVital says so if messages will be lost whatever is asked for.
func (r rules) checkVital(d *Decision, floors []scalers.Floor, e estimate.Estimate) {
	rate, most := sureRate(e), d.Replicas
	if e.Fleet.Most > 0 {
		most = min(most, e.Fleet.Most)
	}
	for _, floor := range floors {
		switch each := rate / float64(r.ConsumersPerReplica); {
		case rate == 0:
			continue
		case floor.Vital > capSlack*rate*float64(most):
			d.say("No count of replicas can finish in time: that takes %v a second, and the %v allowed can do %v.",
				figure(floor.Vital), replicaCount(most), figure(rate*float64(most)))
		case floor.VitalEach > capSlack*each:
			d.say("No count of replicas can finish in time: one consumer would have to finish %v a second, and it does %v.", figure(floor.VitalEach), figure(each))
		default:
			continue
		}
		d.TooSlow = true
	}
}

// applyCaps lowers a demand to the sample's Caps.
func (r rules) applyCaps(d *Decision, want *demand, caps []scalers.Cap, e estimate.Estimate) {
	running, rate := e.Fleet.Ready, sureRate(e)
	for _, c := range caps {
		switch {
		case rate == 0 && !e.Fleet.Known:
			d.say("%s is not applied, because the number of running replicas is unknown.", c.Name)
		case rate == 0:
			if d.limit(want, running, c.Name) {
				d.say("%s holds the count at %v until one replica's rate is known.", c.Name, replicaCount(want.replicas()))
			}
		default:
			most, outrun := int(min(capSlack*c.Rate/rate, mostReplicas)), max(whole(outrunFactor*d.ArrivalRate.Value/rate), 1)
			if limited := d.limit(want, max(most, outrun), c.Name); limited && outrun > most {
				d.say("%s %s, but it gets the %v needed to outrun arrivals.", c.Name, c.Why, replicaCount(outrun))
			} else if limited {
				d.say("%s %s, which is enough for %v.", c.Name, c.Why, replicaCount(most))
			}
		}
	}
}
