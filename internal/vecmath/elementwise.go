package vecmath

// Add sets dst[i] to a[i] + b[i]. dst may be a or b.
func Add[T Float](dst, a, b []T) {
	mustMatch(dst, a, b)
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// mustMatch panics unless the slices have one length.
func mustMatch[T Float](first []T, others ...[]T) {
	for _, s := range others {
		if len(s) != len(first) {
			panic("vecmath: lengths differ")
		}
	}
}
