package assemble

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// compile builds in a module of its own. The go command checks every dependency against the checksum database.
func (f *fetcher) compile(ctx context.Context) error {
	if f.Go == nil {
		return nil
	}
	scratch, err := f.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	env := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + f.Arch, "GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false"}
	goCommand := func(args ...string) ([]byte, error) {
		return run(ctx, scratch, env, append([]string{"go"}, args...)...)
	}
	if _, err := goCommand("mod", "init", "slipway.io/"+f.Name); err != nil {
		return err
	}
	var modules []string
	for _, module := range f.Go.Modules {
		modules = append(modules, module+"@v"+f.Version)
	}
	if modules = append(modules, f.Go.With...); len(modules) > 0 {
		if _, err := goCommand(append([]string{"get", "--"}, modules...)...); err != nil {
			return err
		}
	}
	for _, module := range modules {
		path, _, _ := strings.Cut(module, "@")
		out, err := goCommand("list", "-m", "-f", "{{.Path}}@{{.Version}} {{.Sum}}", path)
		if err != nil {
			return err
		}
		selected, sum, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
		if selected != module {
			return fmt.Errorf("%s is not an exact version: Go takes it for %s", module, selected)
		}
		if err := f.accept("go "+module, sum); err != nil {
			return err
		}
	}
	if f.Go.Main != "" {
		if err := os.WriteFile(filepath.Join(scratch, "main.go"), []byte(f.Go.Main), 0o644); err != nil {
			return err
		}
		modules = append(modules, "the manifest's main")
	}
	f.report("Go " + strings.Join(modules, ", "))

	// One build fills every core, and the next reuses the packages that they share.
	f.compiling.Lock()
	defer f.compiling.Unlock()
	f.say("compiling %s %s", f.Name, f.Version)
	linkFlags := "-s -w"
	for _, variable := range sortedKeys(f.Go.Stamp) {
		linkFlags += fmt.Sprintf(" -X '%s=%s'", variable, f.Go.Stamp[variable])
	}
	for _, name := range sortedKeys(f.Go.Programs) {
		if _, err := goCommand("build", "-trimpath", "-tags="+strings.Join(f.Go.Tags, ","), "-ldflags="+linkFlags,
			"-o", filepath.Join(f.dir, filepath.Base(name)), "--", f.Go.Programs[name]); err != nil {
			return err
		}
	}
	return nil
}
