package clusterfile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/strvals"

	"slipway/pkg/strictyaml"
)

// values merges the files in order, and then --set: maps merge, and anything else replaces.
func (l *loader) values(ctx context.Context) (map[string]any, error) {
	values := map[string]any{}
	for _, name := range l.Values {
		source, err := l.openValues(ctx, name)
		if err != nil {
			return nil, err
		}
		documents, err := strictyaml.Parse(source)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			value, problems := document.Read(strictyaml.ShapeOf[map[string]any]())
			if err := problems.Err(); err != nil {
				return nil, err
			}
			layer, _ := value.(map[string]any)
			mergeValues(values, layer)
		}
	}
	for _, set := range l.Set {
		if err := strvals.ParseInto(set, values); err != nil {
			name, _, _ := strings.Cut(set, "=")
			return nil, fmt.Errorf(`--set %.60s: write key=value, with \, for a comma in the value and {a,b} for a list`, name)
		}
	}
	return values, nil
}

func mergeValues(into, layer map[string]any) {
	for key, value := range layer {
		below, belowIsMap := into[key].(map[string]any)
		if above, isMap := value.(map[string]any); isMap && belowIsMap {
			mergeValues(below, above)
		} else {
			into[key] = value
		}
	}
}

func (l *loader) openValues(ctx context.Context, name string) (strictyaml.Source, error) {
	address, err := url.Parse(name)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return l.open(name)
	}
	shown := address.Host + address.Path // the rest may hold a token
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := http.DefaultClient.Do((&http.Request{URL: address, Header: http.Header{}}).WithContext(ctx))
	if err != nil {
		return strictyaml.Source{}, fmt.Errorf("--values %s: %w", shown, errors.Unwrap(err))
	}
	defer response.Body.Close() //nolint:errcheck // only read
	if response.StatusCode != http.StatusOK {
		return strictyaml.Source{}, fmt.Errorf("--values %s: the server answered %s", shown, response.Status)
	}
	return strictyaml.ReadSource(shown, response.Body)
}
