package render

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// mergeYAML deep-merges patch into each document of content. It works on nodes,
// so that what the patch leaves alone keeps its spelling: 0644, 1.10, "yes".
func mergeYAML(content, patch []byte) ([]byte, error) {
	patches, err := mappings(patch)
	if err != nil {
		return nil, fmt.Errorf("spec.data: %w", err)
	}
	docs, err := mappings(content)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		docs = []*yaml.Node{{Kind: yaml.MappingNode}}
	}
	var out limitedBuffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, doc := range docs {
		for _, p := range patches {
			doc = mergeNodes(doc, p)
		}
		if err := encoder.Encode(doc); err != nil {
			return nil, err
		}
	}
	err = encoder.Close()
	return out.data, err
}

// mappings parses the documents that are not empty, and expands their aliases.
func mappings(content []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	budget := maxListLength + len(content)
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		top := doc.Content[0]
		if top.ShortTag() == "!!null" {
			continue
		}
		if top.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: only keys and values can be merged: use the strategy override, insert or append", top.Line)
		}
		top, err := expand(top, 0, &budget)
		if err != nil {
			return nil, err
		}
		docs = append(docs, top)
	}
}

// expand copies n without aliases and << keys, so that a change in one place shows in no other.
func expand(n *yaml.Node, depth int, budget *int) (*yaml.Node, error) {
	if *budget--; *budget < 0 || depth > maxDepth {
		return nil, fmt.Errorf("line %d: nested deeper than %d levels, or its aliases expand too far", n.Line, maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias, depth+1, budget)
	}
	out := *n
	out.Anchor, out.Content = "", nil
	for _, child := range n.Content {
		child, err := expand(child, depth+1, budget)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, child)
	}
	if out.Kind == yaml.MappingNode {
		inherit(&out)
	}
	return &out, nil
}

// inherit replaces a mapping's << keys by the entries that they stand for.
func inherit(m *yaml.Node) {
	var own, parents []*yaml.Node
	for i := 0; i < len(m.Content); i += 2 {
		switch key, value := m.Content[i], m.Content[i+1]; {
		case key.ShortTag() != "!!merge":
			own = append(own, key, value)
		case value.Kind == yaml.SequenceNode:
			parents = append(parents, value.Content...)
		default:
			parents = append(parents, value)
		}
	}
	m.Content = own
	taken := valueIndex(m)
	for _, parent := range parents {
		for i := 0; i+1 < len(parent.Content); i += 2 {
			if key := parent.Content[i]; taken[key.Value] == 0 {
				m.Content = append(m.Content, key, parent.Content[i+1])
				taken[key.Value] = len(m.Content) - 1
			}
		}
	}
}

// valueIndex gives, for each key of a mapping, where its value is in Content.
func valueIndex(m *yaml.Node) map[string]int {
	index := map[string]int{}
	for i := 0; i < len(m.Content); i += 2 {
		index[m.Content[i].Value] = i + 1
	}
	return index
}

func mergeNodes(base, patch *yaml.Node) *yaml.Node {
	if base.Kind != yaml.MappingNode || patch.Kind != yaml.MappingNode {
		return patch
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Content: append([]*yaml.Node(nil), base.Content...)}
	index := valueIndex(base)
	for i := 0; i < len(patch.Content); i += 2 {
		key, value := patch.Content[i], patch.Content[i+1]
		if at, found := index[key.Value]; found {
			merged.Content[at] = mergeNodes(merged.Content[at], value)
		} else {
			merged.Content = append(merged.Content, key, value)
		}
	}
	return merged
}
