package plait;

import java.io.IOException;
import java.io.StringReader;
import java.text.ParseException;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.CharArraySet;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.cjk.CJKAnalyzer;
import org.apache.lucene.analysis.de.GermanAnalyzer;
import org.apache.lucene.analysis.email.UAX29URLEmailTokenizer;
import org.apache.lucene.analysis.en.EnglishAnalyzer;
import org.apache.lucene.analysis.en.EnglishPossessiveFilter;
import org.apache.lucene.analysis.en.PorterStemFilter;
import org.apache.lucene.analysis.fr.FrenchAnalyzer;
import org.apache.lucene.analysis.miscellaneous.ASCIIFoldingFilter;
import org.apache.lucene.analysis.miscellaneous.RemoveDuplicatesTokenFilter;
import org.apache.lucene.analysis.pattern.PatternCaptureGroupTokenFilter;
import org.apache.lucene.analysis.synonym.SolrSynonymParser;
import org.apache.lucene.analysis.synonym.SynonymFilter;
import org.apache.lucene.analysis.synonym.SynonymGraphFilter;
import org.apache.lucene.analysis.synonym.SynonymMap;
import org.apache.lucene.analysis.tr.TurkishAnalyzer;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.index.IndexService.IndexCreationContext;
import org.elasticsearch.index.analysis.Analysis;
import org.elasticsearch.index.analysis.AnalyzerProvider;
import org.elasticsearch.index.analysis.AnalyzerScope;
import org.elasticsearch.index.analysis.CharFilterFactory;
import org.elasticsearch.index.analysis.CustomAnalyzer;
import org.elasticsearch.index.analysis.TokenFilterFactory;
import org.elasticsearch.index.analysis.TokenizerFactory;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.plugins.AnalysisPlugin;
import org.elasticsearch.plugins.Plugin;

/**
 * Stands in for the analysis-common module, which the bare server lacks, by giving the same Lucene
 * classes the same names. It reads few options: stopwords, language, patterns and inline synonyms.
 */
public class TestAnalysisPlugin extends Plugin implements AnalysisPlugin {
    @Override
    public Map<String, AnalysisProvider<AnalyzerProvider<? extends Analyzer>>> getAnalyzers() {
        return Map.of(
            "english", language(EnglishAnalyzer::new, EnglishAnalyzer.getDefaultStopSet()),
            "german", language(GermanAnalyzer::new, GermanAnalyzer.getDefaultStopSet()),
            "french", language(FrenchAnalyzer::new, FrenchAnalyzer.getDefaultStopSet()),
            "turkish", language(TurkishAnalyzer::new, TurkishAnalyzer.getDefaultStopSet()),
            "cjk", language(CJKAnalyzer::new, CJKAnalyzer.getDefaultStopSet()));
    }

    @Override
    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        return Map.of(
            "stemmer", (index, env, name, settings) -> new Filter(name, stemmer(settings)),
            "porter_stem", (index, env, name, settings) -> new Filter(name, PorterStemFilter::new),
            "asciifolding", (index, env, name, settings) -> new Filter(name, ASCIIFoldingFilter::new),
            "synonym", synonyms(false),
            "synonym_graph", synonyms(true),
            // These two and the tokenizer below are only for the index that stores API keys.
            "pattern_capture", (index, env, name, settings) -> new Filter(name, patternCapture(settings)),
            "unique", (index, env, name, settings) -> new Filter(name, RemoveDuplicatesTokenFilter::new));
    }

    @Override
    public Map<String, AnalysisProvider<TokenizerFactory>> getTokenizers() {
        return Map.of("uax_url_email", (index, env, name, settings) ->
            TokenizerFactory.newFactory(name, UAX29URLEmailTokenizer::new));
    }

    private static UnaryOperator<TokenStream> patternCapture(Settings settings) {
        Pattern[] patterns = settings.getAsList("patterns").stream().map(Pattern::compile).toArray(Pattern[]::new);
        return tokens -> new PatternCaptureGroupTokenFilter(tokens, true, patterns);
    }

    private static AnalysisProvider<AnalyzerProvider<? extends Analyzer>> language(
            Function<CharArraySet, Analyzer> create, CharArraySet defaultStopWords) {
        return (index, env, name, settings) ->
            new Language(name, create.apply(Analysis.parseStopWords(env, settings, defaultStopWords)));
    }

    private static UnaryOperator<TokenStream> stemmer(Settings settings) {
        String language = settings.get("language", settings.get("name", "porter"));
        return switch (language) {
            case "english", "porter" -> PorterStemFilter::new;
            case "possessive_english" -> EnglishPossessiveFilter::new;
            default -> throw new IllegalArgumentException("the test plugin has no stemmer for " + language);
        };
    }

    private static AnalysisProvider<TokenFilterFactory> synonyms(boolean graph) {
        return AnalysisPlugin.requiresAnalysisSettings((index, env, name, settings) ->
            new Synonyms(name, String.join("\n", settings.getAsList("synonyms")), graph));
    }

    private record Language(String name, Analyzer get) implements AnalyzerProvider<Analyzer> {
        @Override
        public AnalyzerScope scope() {
            return AnalyzerScope.INDEX;
        }
    }

    private record Filter(String name, UnaryOperator<TokenStream> wrap) implements TokenFilterFactory {
        @Override
        public TokenStream create(TokenStream tokens) {
            return wrap.apply(tokens);
        }
    }

    /** As in the real module, the rules pass through the part of the chain that precedes the filter. */
    private record Synonyms(String name, String rules, boolean graph) implements TokenFilterFactory {
        @Override
        public TokenStream create(TokenStream tokens) {
            throw new IllegalStateException("synonyms work only inside an analyzer");
        }

        @Override
        public TokenFilterFactory getChainAwareTokenFilterFactory(
                IndexCreationContext context,
                TokenizerFactory tokenizer,
                List<CharFilterFactory> charFilters,
                List<TokenFilterFactory> earlierFilters,
                Function<String, TokenFilterFactory> allFilters) {
            SynonymMap map = parse(new CustomAnalyzer(
                tokenizer,
                charFilters.toArray(CharFilterFactory[]::new),
                earlierFilters.toArray(TokenFilterFactory[]::new)));
            if (map.fst == null) {
                return new Filter(name, tokens -> tokens);
            }
            return new Filter(name, tokens ->
                graph ? new SynonymGraphFilter(tokens, map, false) : new SynonymFilter(tokens, map, false));
        }

        private SynonymMap parse(Analyzer analyzer) {
            try (analyzer) {
                SolrSynonymParser parser = new SolrSynonymParser(true, true, analyzer);
                parser.parse(new StringReader(rules));
                return parser.build();
            } catch (IOException | ParseException error) {
                throw new IllegalArgumentException("failed to build synonyms", error);
            }
        }
    }
}
