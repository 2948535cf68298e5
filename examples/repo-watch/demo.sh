#!/bin/sh
# Usage: demo.sh LTT REPOSITORY NEW_FOLDER
# The second revision is made in a scratch clone, so this needs no history and changes nothing.
set -eu
ltt=$1 source=$2 folder=$3
task=$(dirname "$0")/task.yaml
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE LTT_DATABASE_URL

git -c advice.detachedHead=false clone --quiet --no-local "$source" "$folder/repo"
REPO=$(cd "$folder/repo" && pwd) REV=HEAD
export REPO REV

echo "Cycle 1: watching a scratch clone of this repository."
"$ltt" --work-dir "$folder/work" run "$task" >/dev/null

echo "Cycle 2: watching it again, after a commit that adds requirements-demo.txt."
echo "left-pad  # TODO: pin it" >"$REPO/requirements-demo.txt"
git -C "$REPO" add --force requirements-demo.txt
git -C "$REPO" -c user.name=demo -c user.email=demo@example.invalid -c commit.gpgsign=false \
    -c core.hooksPath=/dev/null commit --quiet --message "Add a dependency"
"$ltt" --work-dir "$folder/work" run "$task" >/dev/null

"$ltt" --work-dir "$folder/work" report repo-watch --format html >"$folder/report.html"
printf 'The report is in %s, and this is the brief:\n\n' "$folder/report.html"
"$ltt" --work-dir "$folder/work" brief repo-watch
