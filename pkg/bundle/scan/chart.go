package scan

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/ignore"

	"slipway/pkg/tree"
)

const (
	defaultRelease = "dryrun"
	// The minor versions of Kubernetes that are tried for a chart: from the usual one down, then up.
	oldestMinor, usualMinor, newestMinor = 8, 34, 60
)

// chartPaths returns the outermost charts under dir.
func (s *scanner) chartPaths(dir string) []string {
	var found []string
	for _, f := range s.files.walk(dir) {
		switch name := path.Join(dir, f.Path); {
		case path.Base(name) == chartutil.ChartfileName:
			found = append(found, path.Dir(name))
		case strings.HasSuffix(name, ".tgz") && dir == "charts":
			found = append(found, name)
		}
	}
	return slices.DeleteFunc(slices.Clone(found), func(inner string) bool {
		return slices.ContainsFunc(found, func(outer string) bool { return strings.HasPrefix(inner, outer+"/") })
	})
}

func (s *scanner) charts(ctx context.Context, seen *rehearsal) error {
	byPath := map[string][]install{}
	for _, name := range append(s.chartPaths("charts"), s.chartPaths("manifests")...) {
		target, _ := s.files.stat(name)
		byPath[target.Path] = nil
	}
	for _, in := range seen.installs {
		byPath[in.chart] = append(byPath[in.chart], in)
	}
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		if err := s.chart(ctx, name, byPath[name], seen.valueFiles); err != nil {
			return fmt.Errorf("chart %s: %w", name, err)
		}
	}
	return nil
}

func (s *scanner) chart(ctx context.Context, name string, installs []install, passed map[string]bool) error {
	loaded, err := s.load(name)
	if err != nil {
		return err
	}
	meta := loaded.Metadata
	s.shipped = append(s.shipped, Chart{Path: name, Name: meta.Name, Version: meta.Version, AppVersion: meta.AppVersion})
	if meta.Type == "library" {
		return nil
	}
	for _, wanted := range meta.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == wanted.Name }) {
			s.warn("%s lacks its subchart %s: run helm dependency build", name, wanted.Name)
		}
	}

	// Values that are only for scanning switch on what the author wants packed as well.
	plain := install{chart: name, release: defaultRelease, namespace: "default"}
	extra := "charts/" + meta.Name + ".values.yaml"
	if _, ok := s.files.stat(extra); ok {
		text, err := s.files.read(extra)
		if err == nil {
			plain.values, err = chartutil.ReadValues(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", extra, err)
		}
		if !passed[extra] {
			for _, in := range installs {
				in.values = overlayValues(in.values, plain.values)
				installs = append(installs, in)
			}
		}
	}

	rendered := false
	for _, in := range installs {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.install(in, false); err != nil {
			s.warn("%s does not render with the values that the image's commands give it: %v", name, err)
			// A required value is often one that the user gives at run time.
			if s.install(in, true) != nil {
				continue
			}
		}
		rendered = true
	}
	if rendered {
		return nil
	}
	return s.install(plain, false)
}

func (s *scanner) load(name string) (*chart.Chart, error) {
	if f, _ := s.files.stat(name); !f.Mode.IsDir() {
		archive, err := s.files.read(name)
		if err != nil {
			return nil, err
		}
		return loader.LoadArchive(bytes.NewReader(archive))
	}
	text, _ := s.files.read(path.Join(name, ignore.HelmIgnore)) // most charts have none
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	var files []*loader.BufferedFile
	for _, f := range s.files.walk(name) {
		if ignored(rules, f) {
			continue
		}
		data, err := readLimited(f)
		if err != nil {
			return nil, err
		}
		files = append(files, &loader.BufferedFile{Name: f.Path, Data: bytes.TrimPrefix(data, []byte("\ufeff"))})
	}
	return loader.LoadFiles(files)
}

func ignored(rules *ignore.Rules, f tree.File) bool {
	for ; f.Path != "."; f = (tree.File{Path: path.Dir(f.Path), Mode: fs.ModeDir}) {
		if rules.Ignore(f.Path, fileInfo{f}) {
			return true
		}
	}
	return false
}

// install renders a chart and scans its objects. If lenient, required values may be missing.
func (s *scanner) install(in install, lenient bool) error {
	// Loaded each time, because Helm removes the subcharts that the values switch off.
	loaded, err := s.load(in.chart)
	if err != nil {
		return err
	}
	capabilities, err := s.capabilities(in.chart, loaded.Metadata.KubeVersion)
	if err != nil {
		return err
	}
	values := overlayValues(nil, in.values)
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return err
	}
	release := chartutil.ReleaseOptions{Name: in.release, Namespace: in.namespace, Revision: 1, IsInstall: true}
	// A schema can refer to others on the internet, and changes no image.
	scope, err := chartutil.ToRenderValuesWithSchemaValidation(loaded, values, release, capabilities, true)
	if err != nil {
		return err
	}
	texts, err := engine.Engine{LintMode: lenient}.Render(loaded, scope)
	if err != nil {
		return err
	}
	for _, crd := range loaded.CRDObjects() {
		texts[crd.Filename] = string(crd.File.Data)
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		_, inner, _ := strings.Cut(name, "/")
		if err := s.documents(path.Join(in.chart, inner), []byte(texts[name])); err != nil {
			return fmt.Errorf("%s renders to text that is not YAML: %w", inner, err)
		}
	}
	return nil
}

func (s *scanner) capabilities(name, accepted string) (*chartutil.Capabilities, error) {
	var versions []string
	if s.kubeVersion != "" {
		versions = append(versions, s.kubeVersion)
	}
	for minor := usualMinor; minor >= oldestMinor; minor-- {
		versions = append(versions, fmt.Sprintf("v1.%d.0", minor), fmt.Sprintf("v1.%d.99", minor))
	}
	for minor := usualMinor + 1; minor <= newestMinor; minor++ {
		versions = append(versions, fmt.Sprintf("v1.%d.0", minor))
	}
	at := slices.IndexFunc(versions, func(v string) bool { return accepted == "" || chartutil.IsCompatibleRange(accepted, v) })
	if at < 0 {
		return nil, fmt.Errorf("no version of Kubernetes fits its kubeVersion %q", accepted)
	}
	if at > 0 && s.kubeVersion != "" {
		s.warn("%s needs Kubernetes %s, and will not install on %s", name, accepted, s.kubeVersion)
	}
	version, err := chartutil.ParseKubeVersion(versions[at])
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes version %q: %w", versions[at], err)
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	return capabilities, nil
}
