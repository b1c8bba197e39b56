package assemble

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// hostPrefix is where the hooks install lib/, and so where a relocated program finds its libraries.
const hostPrefix = "/usr/lib/slipway"

func (f *fetcher) installConda(ctx context.Context) error {
	if len(f.Conda) == 0 {
		return nil
	}
	platform := map[string]string{"amd64": "linux-64", "arm64": "linux-aarch64"}[f.Arch]
	artifact := func(name string) string { return fmt.Sprintf("conda-forge %s %s %s", name, f.Version, platform) }
	argv := []string{
		"micromamba", "create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge",
		"--platform", platform, "--prefix", f.dir, "--relocate-prefix", hostPrefix,
	}
	for _, name := range f.Conda {
		spec := name + "==" + f.Version
		if sum := f.Lock.checksum(artifact(name)); sum != "" { // a version can have several builds
			spec += "[sha256=" + sum + "]"
		}
		argv = append(argv, spec)
	}
	if _, err := run(ctx, "", []string{"MAMBA_REGISTER_ENVS=false"}, argv...); err != nil {
		return err
	}
	records, err := filepath.Glob(filepath.Join(f.dir, "conda-meta", "*.json"))
	if err != nil {
		return err
	}
	for _, file := range records {
		var installed struct{ Name, Version, SHA256 string }
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &installed); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if installed.Version != f.Version {
			return fmt.Errorf("conda-forge calls this version of %s %s: pin that", installed.Name, installed.Version)
		}
		if err := f.accept(artifact(installed.Name), installed.SHA256); err != nil {
			return err
		}
	}
	f.report("conda-forge " + strings.Join(f.Conda, ", "))
	programs, err := filepath.Glob(filepath.Join(f.dir, "bin", "*"))
	for _, program := range programs {
		if err := trimLibraryPath(program); err != nil {
			return err
		}
	}
	return err
}

// trimLibraryPath ends a relocated program's library path after our own folder. The rest names the
// packager's home, from which a user of the same name could feed libraries to root.
func trimLibraryPath(program string) error {
	const own = hostPrefix + "/lib"
	data, err := os.ReadFile(program)
	start := bytes.Index(data, []byte(own+":"))
	if err != nil || start < 0 || !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return err
	}
	data[start+len(own)] = 0
	return os.WriteFile(program, data, 0o755)
}
