package main

import (
	"cmp"
	"slices"
	"time"
)

// results holds the samples of one case, by the name of the implementation that was
// timed.
type results map[string][]float64

func (r results) add(who string, sample float64) { r[who] = append(r[who], sample) }

// ranked returns those of the names that have samples, the lowest median first.
func (r results) ranked(names []string) []string {
	names = slices.DeleteFunc(slices.Clone(names), func(who string) bool { return r[who] == nil })
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(median(r[a]), median(r[b])) })
	return names
}

// lowest and highest return one of the names, or "" if none has samples.
func (r results) lowest(names []string) string { return append(r.ranked(names), "")[0] }

func (r results) highest(names []string) string {
	names = slices.Insert(r.ranked(names), 0, "")
	return names[len(names)-1]
}

// credited returns a table cell with an implementation's result and its name.
func (r results) credited(who string) string {
	if r[who] == nil {
		return cell(nil)
	}
	return cell(r[who]) + " (" + who + ")"
}

// seconds times a long call as peers/timing.py does: the median of at least
// three, after two to warm up.
func seconds(window time.Duration, call func()) float64 {
	call()
	call()
	var samples []float64
	for start := time.Now(); len(samples) < 3 || time.Since(start) < window; {
		t := time.Now()
		call()
		samples = append(samples, time.Since(t).Seconds())
	}
	return median(samples)
}

func cell(samples []float64) string {
	if len(samples) == 0 {
		return "-"
	}
	return digits(median(samples))
}

// quotient prints the ratio of two medians, if both were measured.
func quotient(a, b []float64) string {
	if len(a) == 0 || len(b) == 0 {
		return "-"
	}
	return ratio(median(a) / median(b))
}
