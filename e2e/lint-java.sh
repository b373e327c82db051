#!/bin/sh
# Checks the style of the Java in each testdata. It needs Maven. The tests compile it with every warning an error.
set -eu

project=$(mktemp -d)
trap 'rm -r "$project"' EXIT
mkdir -p "$project/src/main/java"
cp "$(dirname "$0")"/*/testdata/*.java "$project/src/main/java"
echo '<project><modelVersion>4.0.0</modelVersion><groupId>e2e</groupId><artifactId>consumers</artifactId><version>1</version></project>' >"$project/pom.xml"
mvn --batch-mode --quiet --file "$project/pom.xml" org.apache.maven.plugins:maven-checkstyle-plugin:3.6.0:check \
	-Dcheckstyle.config.location=google_checks.xml -Dcheckstyle.violationSeverity=warning
