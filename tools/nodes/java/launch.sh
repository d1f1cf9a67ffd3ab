#!/usr/bin/env bash
# bin/elasticsearch for a server assembled from jars, since Elastic's launcher is not published as one.
set -euo pipefail

home=$(cd "$(dirname "$0")/.." && pwd)
java=$ES_JAVA_HOME/bin/java
export LIBFFI_TMPDIR=$ES_TMPDIR

# The server reads its settings from stdin and exits when stdin ends. A pipe opened both ways never does.
pipe=$ES_TMPDIR/stdin-$$
mkfifo "$pipe"
exec 3<>"$pipe"
rm "$pipe"
"$java" -XX:TieredStopAtLevel=1 -cp "$home/lib/*:$home/lib/launcher/*" \
    plait.ServerArguments "$home" "$ES_PATH_CONF" >&3

bridge_users=org.elasticsearch.entitlement,java.logging,java.net.http,java.naming,jdk.net,jdk.zipfs,jdk.management.agent

# The native vector library is not published for this version, so scoring uses the Panama vector module.
exec "$java" $ES_JAVA_OPTS \
    -XX:+UseG1GC -XX:+ExitOnOutOfMemoryError -Xss1m \
    -Des.path.home="$home" -Des.distribution.type=tar -Djava.io.tmpdir="$ES_TMPDIR" \
    -Djava.locale.providers=CLDR -Dlog4j.shutdownHookEnabled=false -Dlog4j2.disable.jmx=true \
    -Dio.netty.noUnsafe=true -Dio.netty.noKeySetOptimization=true -Dio.netty.recycler.maxCapacityPerThread=0 \
    -Dorg.apache.lucene.store.MMapDirectory.sharedArenaMaxPermits=1 \
    -Dorg.elasticsearch.nativeaccess.enableVectorLibrary=false \
    --enable-native-access=org.elasticsearch.nativeaccess,org.elasticsearch.foreign,org.apache.lucene.core \
    -XX:+EnableDynamicAgentLoading -Djdk.attach.allowAttachSelf=true \
    --patch-module=java.base="$home/lib/entitlement-bridge/bridge.jar" \
    --add-exports=java.base/org.elasticsearch.entitlement.bridge=$bridge_users \
    --module-path "$home/lib" \
    --add-modules=jdk.incubator.vector,jdk.net,jdk.management.agent,ALL-MODULE-PATH \
    -m org.elasticsearch.server/org.elasticsearch.bootstrap.Elasticsearch <&3
