// Grafana publishes its dashboard schema as the types in @grafana/schema. A dashboard is valid if
// the compiler takes it as one of them, which also rules out keys that Grafana does not know.
import type { AnnotationQuery, Dashboard, FieldConfig, FieldConfigSource, Panel, RowPanel } from "@grafana/schema";
import type * as Bars from "./node_modules/@grafana/schema/dist/types/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as Stat from "./node_modules/@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Series from "./node_modules/@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON has the values of enums, not their members.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

// The general schema leaves a panel's options to its plugin, which fills in those left out.
type Plugin<Type, Options, Custom> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Partial<Options>;
  fieldConfig: Omit<FieldConfigSource, "defaults"> & { defaults: FieldConfig<Custom> };
};

export type Valid = Json<
  Omit<Dashboard, "panels" | "annotations"> & {
    annotations: { list: AnnotationQuery<{ refId: string; expr: string }>[] };
    panels: (
      | RowPanel
      | Plugin<"timeseries", Series.Options, Series.FieldConfig>
      | Plugin<"bargauge", Bars.Options, never>
      | Plugin<"stat", Stat.Options, never>
    )[];
  }
>;
