package connections

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
)

// A pluginDeclaration is one plugin as the config file writes it.
type pluginDeclaration struct {
	line       int
	scalerType string
	plugins.Endpoint
}

// scalerTypeName also suits a metric's name.
var scalerTypeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]{0,46}[A-Za-z0-9])?$`)

func (p *parser) plugins(list *yaml.Node) (all []pluginDeclaration) {
	if list == nil || isNull(list) {
		return nil
	} else if list.Kind != yaml.SequenceNode {
		p.fail(list, `plugins must be a list, each item starting "- scalerType: NAME"`)
		return nil
	}
	for i, item := range list.Content {
		what := fmt.Sprint("plugin ", i+1)
		fields := p.fields(item, what, "scalerType", "address", "tls", "allowPlaintext")
		text := func(from map[string]*yaml.Node, name string, required bool) string {
			if from[name] != nil {
				return strings.TrimSpace(p.text(from[name], what+": "+name))
			} else if required {
				p.fail(item, "%s: %s is missing", what, name)
			}
			return ""
		}
		d := pluginDeclaration{line: item.Line, scalerType: text(fields, "scalerType", true)}
		d.Address = text(fields, "address", true)
		files := p.fields(fields["tls"], what+": tls", "ca", "cert", "key", "serverName")
		d.CA, d.Cert, d.Key, d.ServerName = text(files, "ca", false), text(files, "cert", false), text(files, "key", false), text(files, "serverName", false)
		var err error
		if d.AllowPlaintext, err = strconv.ParseBool(cmp.Or(text(fields, "allowPlaintext", false), "false")); err != nil {
			p.fail(fields["allowPlaintext"], "%s: allowPlaintext must be true or false", what)
		}
		if d.scalerType != "" && !scalerTypeName.MatchString(d.scalerType) {
			p.fail(item, "%s: a scalerType is up to 48 letters, digits, '-' and '_'", what)
		} else if d.scalerType != "" && slices.ContainsFunc(all, func(other pluginDeclaration) bool { return other.scalerType == d.scalerType }) {
			p.fail(item, "%s: the scalerType %s appears twice", what, d.scalerType)
		}
		all = append(all, d)
	}
	return all
}

// resolve checks the endpoint, whose relative paths start from dir.
func (d pluginDeclaration) resolve(dir string) (plugins.Endpoint, error) {
	for _, path := range []*string{&d.CA, &d.Cert, &d.Key} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
	if err := d.Check(); err != nil {
		return d.Endpoint, fmt.Errorf("line %d: plugin %s: %w", d.line, d.scalerType, err)
	}
	return d.Endpoint, nil
}
