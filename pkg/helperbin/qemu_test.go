package helperbin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"slipway/pkg/node/nodetest"
)

// TestArm64HelperUnderQEMU runs the tests that drive a real helper against the arm64 one.
func TestArm64HelperUnderQEMU(t *testing.T) {
	qemu, err := exec.LookPath("qemu-aarch64-static")
	if err != nil || runtime.GOARCH == "arm64" || os.Getenv("SLIPWAY_TEST_FULL") == "" {
		t.Skip("a long test for other machines, which needs qemu-user-static: make test-full runs it")
	}
	helper, wrapper := filepath.Join(t.TempDir(), "slipway-node"), filepath.Join(t.TempDir(), "emulate")
	if err := errors.Join(
		os.WriteFile(helper, unpacked(t, "arm64"), 0o755),
		os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' '%s' \"$@\"\n", qemu, helper), 0o755),
	); err != nil {
		t.Fatal(err)
	}
	args := []string{"test", "-count=1", "-v", "slipway/pkg/node", "slipway/pkg/transfer"}
	if errors.Is(exec.Command(helper).Run(), syscall.ENOEXEC) {
		t.Log("the tests of jobs are left out: a job starts the helper again, which takes a binfmt_misc handler for arm64")
		args = append(args, "-skip", "Job|TestCallback|TestRecords")
	}
	tests := exec.CommandContext(t.Context(), "go", args...)
	tests.Env = append(os.Environ(), nodetest.BinaryVariable+"="+wrapper, nodetest.BinaryVariable+"_ARCH=arm64")
	output, err := tests.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
}
