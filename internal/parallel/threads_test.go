package parallel

import (
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestThreadsDoNotOutnumberCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8 * runtime.NumCPU()))
	assert.LessOrEqual(t, Threads(), runtime.NumCPU())
	runtime.GOMAXPROCS(1)
	assert.Equal(t, 1, Threads())
}

func TestQuota(t *testing.T) {
	const self, groups = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no control groups": {nil, 16},
		"no limit":          {map[string]string{self: "0::/\n", groups + "cpu.max": "max 100000\n"}, 16},
		"a container":       {map[string]string{self: "0::/\n", groups + "cpu.max": "150000 100000\n"}, 2},
		"a generous limit":  {map[string]string{self: "0::/\n", groups + "cpu.max": "3200000 100000\n"}, 16},
		"a parent's limit": {map[string]string{
			self: "0::/a/b\n", groups + "a/b/cpu.max": "800000 100000\n", groups + "a/cpu.max": "300000 100000\n",
		}, 3},
		"version 1": {map[string]string{
			self:                            "5:cpuset:/x\n4:cpu,cpuacct:/docker/x\n",
			groups + "cpu/cpu.cfs_quota_us": "50000\n", groups + "cpu/cpu.cfs_period_us": "100000\n",
		}, 1},
		"version 1 without a limit": {map[string]string{
			self: "4:cpu:/\n", groups + "cpu/cpu.cfs_quota_us": "-1\n", groups + "cpu/cpu.cfs_period_us": "100000\n",
		}, 16},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, withinQuota(root, 16), name)
	}
}
