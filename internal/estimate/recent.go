package estimate

import "slices"

// recentArrivals holds what arrived within ActivityWindow, oldest first.
type recentArrivals []arrival

type arrival struct {
	age, count float64
}

// add takes the next step, and returns the messages now within the window.
func (r *recentArrivals) add(st step) float64 {
	list := *r
	// Totals that are missing or repeat for a while do not mean that nothing arrives.
	aged := st.elapsed / 10
	if st.counted {
		aged = max(aged, st.seconds)
	}
	for i := range list {
		list[i].age += aged
	}
	list = slices.DeleteFunc(list, func(a arrival) bool { return a.age > ActivityWindow })
	if count := st.arrived; count > 0 {
		if st.seconds > ActivityWindow {
			count *= ActivityWindow / st.seconds
		}
		// Samples can come milliseconds apart, so one entry covers up to a second.
		if last := len(list) - 1; last >= 0 && list[last].age < 1 {
			list[last].count += count
		} else {
			list = append(list, arrival{count: count})
		}
	}
	*r = list

	var total float64
	for _, a := range list {
		total += a.count
	}
	return total
}
