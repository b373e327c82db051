// Command image builds the server's OCI image with only Go, and writes it as an archive or pushes it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	source, program, version, architectures string
	archive, push                           string
}

func main() {
	var o options
	flag.StringVar(&o.source, "source", ".", "the folder of the program's Go module")
	flag.StringVar(&o.program, "program", "./cmd/backlog-scaler", "its package")
	flag.StringVar(&o.version, "version", "dev", "what --version prints, and the tag in an archive")
	flag.StringVar(&o.architectures, "arch", "amd64,arm64", "the architectures, with commas")
	flag.StringVar(&o.archive, "archive", "", "the file to write, as a tar of an OCI layout")
	flag.StringVar(&o.push, "push", "", "the image to push instead, as REGISTRY/NAME:TAG, with the login in Docker's config file")
	flag.Parse()
	if err := o.run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	var tag name.Tag
	if o.push == "" && o.archive == "" {
		return errors.New("give -archive or -push")
	} else if o.push != "" {
		var err error
		// Without strictness, a name with no registry would go to Docker Hub.
		if tag, err = name.NewTag(o.push, name.StrictValidation); err != nil {
			return fmt.Errorf("%q is not REGISTRY/NAME:TAG: %w", o.push, err)
		}
	}
	var index v1.ImageIndex = empty.Index
	for architecture := range strings.SplitSeq(o.architectures, ",") {
		platform := v1.Platform{OS: "linux", Architecture: strings.TrimSpace(architecture)}
		image, err := o.build(ctx, platform)
		if err != nil {
			return fmt.Errorf("building for %s: %w", platform, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if o.push != "" {
		err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	} else {
		err = writeArchive(o.archive, o.version, index)
	}
	if err == nil {
		fmt.Println(cmp.Or(o.push, o.archive), digest)
	}
	return err
}
