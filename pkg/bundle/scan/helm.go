package scan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/strvals"
	"mvdan.cc/sh/v3/interp"
)

// helmSwitches are the flags of helm install, upgrade and template that take no value.
const helmSwitches = `install,i generate-name,g atomic cleanup-on-fail create-namespace debug dependency-update devel
	disable-openapi-validation dry-run enable-dns force force-conflicts force-replace hide-notes hide-secret include-crds
	insecure-skip-tls-verify is-upgrade kube-insecure-skip-tls-verify no-hooks pass-credentials plain-http render-subchart-notes
	replace reset-then-reuse-values reset-values reuse-values rollback-on-failure skip-crds skip-schema-validation skip-tests
	take-ownership validate verify wait wait-for-jobs`

// install is one rendering of a chart.
type install struct {
	chart, release, namespace string
	values                    chartutil.Values
}

// helm records an installation by helm or by the cilium command, which takes the same values.
func (s *shell) helm(hc interp.HandlerContext, program string, args []string) error {
	flags := lenientFlags(helmSwitches)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.TrimPrefix(name, "helm-"))
	})
	files := flags.StringSliceP("values", "f", nil, "")
	sets := map[string]*[]string{}
	for _, kind := range setters(nil) {
		sets[kind.flag] = flags.StringArray(kind.flag, nil, "")
	}
	namespace := flags.StringP("namespace", "n", "default", "")
	directory := flags.String("chart-directory", "", "")
	if flags.Parse(args) != nil || !slices.Contains([]string{"install", "upgrade", "template"}, flags.Arg(0)) {
		if slices.Contains([]string{"status", "get", "history"}, flags.Arg(0)) {
			return s.answer
		}
		return nil
	}

	chart := cmp.Or(*directory, flags.Arg(2), flags.Arg(1))
	in := install{release: defaultRelease, namespace: *namespace, values: chartutil.Values{}}
	if flags.NArg() > 2 {
		in.release = flags.Arg(1)
	}
	var problems, used []string
	found, ok := s.find(absolute(hc, chart))
	if ok = ok && chart != ""; !ok {
		problems = append(problems, fmt.Sprintf("%s installs the chart %q, which is not in the image", program, chart))
	}
	in.chart = found.Path
	for _, name := range *files {
		text, err := s.read(hc, name)
		var values chartutil.Values
		if err == nil {
			values, err = chartutil.ReadValues(text)
		}
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s is scanned without the values in %s: %v", chart, name, err))
		}
		in.values = overlayValues(in.values, values)
		inner, _ := inImage(absolute(hc, name))
		used = append(used, inner)
	}
	for _, kind := range setters(func(name []rune) (any, error) {
		text, err := s.read(hc, string(name))
		return string(text), err
	}) {
		for _, assignment := range *sets[kind.flag] {
			if kind.parse(assignment, in.values) != nil {
				// The value may be a secret, and the parser's error quotes it.
				key, _, _ := strings.Cut(assignment, "=")
				problems = append(problems, fmt.Sprintf("%s is scanned without --%s %s, whose value cannot be read", chart, kind.flag, key))
			}
		}
	}
	s.record(func(seen *rehearsal) {
		seen.problems = append(seen.problems, problems...)
		for _, name := range used {
			seen.valueFiles[name] = true
		}
		if ok && !slices.ContainsFunc(seen.installs, func(other install) bool { return reflect.DeepEqual(in, other) }) {
			seen.installs = append(seen.installs, in)
		}
	})
	return nil
}

type setter struct {
	flag  string
	parse func(assignment string, into map[string]any) error
}

// setters are in the order in which Helm applies them.
func setters(readFile strvals.RunesValueReader) []setter {
	return []setter{
		{"set-json", strvals.ParseJSON},
		{"set", strvals.ParseInto},
		{"set-string", strvals.ParseIntoString},
		{"set-file", func(assignment string, into map[string]any) error {
			return strvals.ParseIntoFile(assignment, into, readFile)
		}},
		{"set-literal", strvals.ParseLiteralInto},
	}
}

// overlayValues merges as Helm does its values files, and changes neither input.
func overlayValues(under, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		if table, ok := value.(map[string]any); ok {
			below, _ := merged[key].(map[string]any)
			value = overlayValues(below, table)
		}
		merged[key] = value
	}
	return merged
}
