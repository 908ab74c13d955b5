package parallel

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// cores is how many threads can run at once. With more threads, the system would
// suspend some in the middle of an item, and the whole job would wait for them.
var cores = withinQuota(os.DirFS("/"), runtime.NumCPU())

// Threads returns the most threads that work on a job: GOMAXPROCS, unless the
// process has fewer cores or a smaller CPU quota.
func Threads() int { return min(runtime.GOMAXPROCS(0), cores) }

// withinQuota lowers n to the CPU quota, rounded up, of the process's Linux
// control groups and their parents. Go's runtime reads that quota only in programs
// that declare Go 1.25 or later, and does not export it.
func withinQuota(root fs.FS, n int) int {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...)) // no file, no quota
		return string(text)
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			limit := read("sys/fs/cgroup", group, "cpu.max")
			if fields[1] != "" { // version 1
				limit = strings.TrimSpace(read("sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us")) + " " + read("sys/fs/cgroup/cpu", group, "cpu.cfs_period_us")
			}
			var quota, period int
			if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
				n = min(n, (quota+period-1)/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return n
}
