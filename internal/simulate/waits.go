package simulate

import "math"

// waits sums up how long the messages waited that arrived from a given second on.
type waits struct {
	from, count, sum float64
	// byWait counts messages by waitBin.
	byWait []float64
}

func (w *waits) add(arrived, taken, count float64) {
	if arrived < w.from {
		return
	}
	w.count, w.sum = w.count+count, w.sum+count*(taken-arrived)
	bin := waitBin(int(taken - arrived + 0.5))
	for len(w.byWait) <= bin {
		w.byWait = append(w.byWait, 0)
	}
	w.byWait[bin] += count
}

// Waits have a bin for each second up to exactWaits, and then one for each thousandth more.
const exactWaits = 1000

func waitBin(wait int) int {
	if wait <= exactWaits {
		return wait
	}
	return exactWaits + int(exactWaits*math.Log(float64(wait)/exactWaits))
}

// percentile returns the seconds within which that share of the messages was taken.
func (w *waits) percentile(share float64) float64 {
	bin, beyond := len(w.byWait)-1, 0.0
	for ; bin > 0; bin-- {
		if beyond += w.byWait[bin]; beyond > (1-share)*w.count {
			break
		}
	}
	if bin <= exactWaits {
		return float64(bin)
	}
	return math.Round(exactWaits * math.Exp(float64(bin-exactWaits)/exactWaits))
}
