package facts

import "testing"

func TestCgroupDriver(t *testing.T) {
	for _, test := range []struct {
		driver       func(string) string
		config, want string
	}{
		{containerdDriver, "root = \"/x\"\nversion = 2\n  SystemdCgroup = true\n", systemdDriver},
		{containerdDriver, "root = \"/x\"\nversion = 2\n  systemd_cgroup = false\n", cgroupfsDriver},
		{containerdDriver, "version = 3\n  SystemdCgroup = false\n", cgroupfsDriver},
		{crioDriver, "# cgroup_manager = \"cgroupfs\"\n", systemdDriver},
		{crioDriver, "cgroup_manager = \"cgroupfs\"\n", cgroupfsDriver},
	} {
		if got := test.driver(test.config); got != test.want {
			t.Errorf("%q: got %s, want %s", test.config, got, test.want)
		}
	}
}
