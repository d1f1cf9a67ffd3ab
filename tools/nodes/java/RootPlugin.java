package plait;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.lucene.util.Version;
import org.elasticsearch.Build;
import org.elasticsearch.client.internal.node.NodeClient;
import org.elasticsearch.cluster.service.ClusterService;
import org.elasticsearch.plugins.ActionPlugin;
import org.elasticsearch.plugins.Plugin;
import org.elasticsearch.rest.RestChannel;
import org.elasticsearch.rest.RestHandler;
import org.elasticsearch.rest.RestRequest;
import org.elasticsearch.rest.RestResponse;
import org.elasticsearch.rest.RestStatus;

/**
 * Stands in for the rest-root module, without which clients get a 405 from `GET /`. The real one also
 * requires the monitor privilege. Each major version has its own way to register the handler.
 */
public abstract class RootPlugin extends Plugin implements ActionPlugin, RestHandler {
    private ClusterService cluster;

    @Override
    public Collection<?> createComponents(PluginServices services) {
        cluster = services.clusterService();
        return List.of();
    }

    @Override
    public List<Route> routes() {
        return List.of(new Route(RestRequest.Method.GET, "/"), new Route(RestRequest.Method.HEAD, "/"));
    }

    @Override
    public void handleRequest(RestRequest request, RestChannel channel, NodeClient client) throws Exception {
        Build build = Build.current();
        Map<String, Object> answer = Map.of(
            "name", cluster.getNodeName(),
            "cluster_name", cluster.getClusterName().value(),
            "cluster_uuid", cluster.state().metadata().clusterUUID(),
            "version", Map.of(
                "number", build.qualifiedVersion(),
                "build_flavor", build.flavor(),
                "build_type", build.type().displayName(),
                "build_hash", build.hash(),
                "build_date", build.date(),
                "build_snapshot", build.isSnapshot(),
                "lucene_version", Version.LATEST.toString(),
                "minimum_wire_compatibility_version", build.minWireCompatVersion(),
                "minimum_index_compatibility_version", build.minIndexCompatVersion()),
            "tagline", "You Know, for Search");
        channel.sendResponse(new RestResponse(RestStatus.OK, channel.newBuilder().map(answer)));
    }
}
